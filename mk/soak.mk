.PHONY: soak

soak: $(VENV) ## Run 10,000 random jobs with stalls, bus errors and aborts: SEED= CONFIG= RTL=
	$(BIN)/python -m q8mm soak $(strip $(call option,SEED,--seed) $(call option,CONFIG,--config) \
		$(call option,RTL,--rtl) $(ARGS))

nightly: soak
