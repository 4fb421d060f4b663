.PHONY: synth place sim-netlist

synth_options = $(call option,CONFIG,--config) $(call option,RTL,--rtl) $(ARGS)

synth: $(VENV) ## Synthesise, and print the area: CONFIG= (tiny) TARGET=ecp5|xilinx|xcup QUICK=1 RTL=
	$(BIN)/python -m q8mm synth $(strip $(call option,TARGET,--target) $(call switch,QUICK,--quick) $(synth_options))

place: $(VENV) ## Place and route on an ECP5-85k, and print the clock: CONFIG= (tiny) SEED= RTL=
	$(BIN)/python -m q8mm synth --place $(strip $(call option,SEED,--seed) $(synth_options))

sim-netlist: $(VENV) ## Run benches on the ECP5 netlist: TEST= CONFIG= (tiny) RTL=
	$(BIN)/python -m q8mm synth --config tiny --netlist build/netlist $(strip $(synth_options))
	$(BIN)/q8mm-sim --config tiny --rtl build/netlist/netlist.f \
		$(strip $(call option,CONFIG,--config) $(call option,TEST,--test))
