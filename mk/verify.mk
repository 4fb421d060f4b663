.PHONY: regress cov mutate mutate-few

regress: $(VENV) ## Run the benches on more seeds: SEEDS=n SHARD=i/n RTL=
	$(if $(call given,RTL),Q8MM_RTL="$$RTL") $(BIN)/python -m pytest tests/rtl/test_regression.py -n auto --dist worksteal -m '' \
		--junitxml=build/junit-regress.xml --seeds $(or $(SEEDS),10) $(call option,SHARD,--shard) $(ARGS)

cov: $(VENV) ## Measure line, branch, toggle and functional coverage, into build/cov/index.html
	$(BIN)/python -m q8mm_tb.coverage tests/rtl/coverage_waivers.toml $(ARGS)

mutate: $(VENV) ## Plant faults in the RTL and see that the benches catch them: SHARD=i/n
	$(BIN)/python -m q8mm_tb.mutation tests/rtl/equivalent_mutants.toml $(call option,SHARD,--shard) $(ARGS)

mutate-few: $(VENV)
	$(BIN)/python -m q8mm_tb.mutation tests/rtl/equivalent_mutants.toml --count 6

nightly: mutate
