PYTHON ?= python3
BIN := .venv/bin
SET := build/benchmarks/set
FIELDS := --fields 2000
STEPS := --steps 7000 --refinement-steps 8000
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# Installs those of the named Debian packages that are missing.
apt = @for name in $(1); do dpkg -s $$name >/dev/null 2>&1 || { \
	$(SUDO) apt-get update -qq && $(SUDO) apt-get install -y -qq --no-install-recommends $(1) || exit 1; break; }; done

.PHONY: run test interop firmware flash model held-out-set trained-run

run: .venv/installed
	$(BIN)/scope-daemon --simulate $(OPTIONS)

test: .venv/test-installed
	$(call apt,gcc libc6-dev gcc-avr avr-libc libsimavr-dev libelf-dev chromium-headless-shell curl fonts-dejavu-core)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist loadfile

# Against other people's FHIR and HL7 software. It needs Node.js 20.19 or later.
interop: .venv/test-installed
	npm install --prefix interop --no-package-lock --ignore-scripts --no-audit --no-fund
	$(BIN)/pytest interop

firmware:
	$(call apt,gcc-avr avr-libc)
	$(MAKE) -C firmware

flash: firmware
	$(call apt,avrdude)
	$(MAKE) -C firmware flash

# Rebuilds the shipped detector from the public data in DATA. Run it again to resume.
# The held-out fields are made on whatever cores the other steps leave idle.
model: .venv/test-installed
	$(MAKE) -j 2 held-out-set trained-run
	$(BIN)/scope-daemon export build/run $(SET) -o models/malaria.onnx --false-positive-rate 0.0006

held-out-set:
	nice -n 19 $(BIN)/scope-daemon make-set $(DATA) -o $(SET) --fields 0

trained-run:
	$(BIN)/scope-daemon make-set $(DATA) -o build/training --no-held-out $(FIELDS)
	$(BIN)/scope-daemon train build/training -o build/run --batch 128 $(STEPS)

$(BIN)/python:
	$(if $(shell $(PYTHON) -c 'import ensurepip' 2>&1),$(call apt,python3-venv))
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/test-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[ids,train,test]' 'torch==2.13.*'
	touch $@ .venv/installed
