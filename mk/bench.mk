.PHONY: bench

bench: $(VENV) ## Measure speed and utilisation: SUITES= CONFIG= RTL=; ARGS= goes to `q8mm bench`
	$(BIN)/python -m q8mm bench $(SUITES) $(if $(CONFIG),--config '$(CONFIG)') $(if $(RTL),--rtl '$(RTL)') $(ARGS)
