.PHONY: regs core lint-generated lint-rtl

regs: $(VENV) ## Regenerate what follows from the register map
	$(BIN)/python scripts/generate_registers.py

core: $(VENV) ## Regenerate the FuseSoC core file from the file list
	$(BIN)/python scripts/generate_core.py

lint: lint-generated lint-rtl

lint-generated: $(VENV)
	$(BIN)/python scripts/generate_registers.py --check
	$(BIN)/python scripts/generate_core.py --check

lint-rtl: $(VENV)
	$(BIN)/python scripts/lint_rtl.py
