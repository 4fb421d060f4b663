.PHONY: sim waves

sim: $(VENV) ## Run the benches, then four shapes through the shim: TEST= SEED= CONFIG= WAVES=1 COV=1 RTL= REFERENCE= TOLERANCE=
	$(BIN)/q8mm-sim $(strip $(if $(call given,TEST),$(call option,TEST,--test),--largest --shapes) $(call option,SEED,--seed) \
		$(call option,CONFIG,--config) $(call option,RTL,--rtl) $(call switch,WAVES,--waves) $(call switch,COV,--cov) \
		$(call option,REFERENCE,--reference) $(call option,TOLERANCE,--tolerance))

waves: $(VENV) ## Open the last run's waves, at its first failure: FST= VIEWER=surfer|gtkwave
	$(BIN)/q8mm-sim $(strip $(or $(call option,FST,--view),--view) $(call option,VIEWER,--viewer))
