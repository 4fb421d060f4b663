.PHONY: waves

waves: $(VENV) ## Open the last run's waves, grouped by stage: FST= VIEWER=surfer|gtkwave
	$(BIN)/q8mm-sim $(strip $(or $(call option,FST,--view),--view) $(call option,VIEWER,--viewer))
