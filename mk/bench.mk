.PHONY: bench

bench: $(VENV) ## Measure speed and utilisation: SUITES= CONFIG= RTL= MODEL=; ARGS= goes to `q8mm bench`
	$(BIN)/python -m q8mm bench $(SUITES) $(if $(CONFIG),--config '$(CONFIG)') $(if $(RTL),--rtl '$(RTL)') \
		$(if $(MODEL),--model '$(MODEL)') $(ARGS)
