.PHONY: regs lint-regs lint-rtl

regs: $(VENV) ## Regenerate what follows from the register map
	$(BIN)/python scripts/generate_registers.py

lint: lint-regs lint-rtl

lint-regs: $(VENV)
	$(BIN)/python scripts/generate_registers.py --check

lint-rtl: $(VENV)
	$(BIN)/python scripts/lint_rtl.py
