.PHONY: sim

# `NAME=value` on make's command line becomes an option. The shell reads it from the environment, so it stays text.
given = $(if $(filter command line,$(origin $(1))),$($(1)))
option = $(if $(call given,$(1)),$(2) "$$$(1)")
switch = $(if $(filter-out 0,$(call given,$(1))),$(2))

sim: $(VENV) ## Run the benches, then four shapes through the shim: TEST= SEED= CONFIG= WAVES=1 COV=1 RTL= REFERENCE= TOLERANCE=
	$(BIN)/q8mm-sim $(strip $(if $(call given,TEST),$(call option,TEST,--test),--shapes) $(call option,SEED,--seed) \
		$(call option,CONFIG,--config) $(call option,RTL,--rtl) $(call switch,WAVES,--waves) $(call switch,COV,--cov) \
		$(call option,REFERENCE,--reference) $(call option,TOLERANCE,--tolerance))
