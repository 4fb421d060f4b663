.PHONY: bench

bench: $(VENV) ## Measure speed and utilisation: SUITES= CONFIG= RTL= MODEL= AGAINST=; ARGS= goes to `q8mm bench`
	$(BIN)/python -m q8mm bench $(strip $(SUITES) $(call option,CONFIG,--config) $(call option,RTL,--rtl) \
		$(call option,MODEL,--model) $(call option,AGAINST,--against) $(ARGS))
