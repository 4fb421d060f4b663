.PHONY: soc

# The extra is large, so only what needs it installs it.
SOC := .venv/soc-installed
SOC_MODEL := build/smollm2-q8_0.gguf

$(SOC): $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[soc]'
	@touch $@

$(SOC_MODEL): | $(VENV)
	$(BIN)/python scripts/convert_smollm2.py $@

soc: $(SOC) $(if $(MODEL),,$(SOC_MODEL)) ## Simulate a RISC-V system round the core, and make its bitstream: MODEL= SEED=
	$(BIN)/python -m soc '$(or $(MODEL),$(SOC_MODEL))' $(strip $(call option,SEED,--seed) $(ARGS))

nightly-tests: $(SOC)
