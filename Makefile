PYTHON ?= python3
BIN := .venv/bin
SET := build/benchmarks/set
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# Installs those of the named Debian packages that are missing.
apt = @for name in $(1); do dpkg -s $$name >/dev/null 2>&1 || { \
	$(SUDO) apt-get update -qq && $(SUDO) apt-get install -y -qq --no-install-recommends $(1) || exit 1; break; }; done

.PHONY: run test interop firmware flash model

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
# It starts from the weights of release 0.1.0, which that release's `make model` rebuilds.
model: .venv/test-installed
	$(BIN)/scope-daemon make-set $(DATA) -o $(SET) --fields 1400
	git show 9bc3586:models/malaria.onnx > build/start.onnx
	$(BIN)/scope-daemon train $(SET) -o build/run --start-from build/start.onnx \
		--steps 4000 --refinement-steps 19000 --rate 0.002
	$(BIN)/scope-daemon export build/run $(SET) -o models/malaria.onnx

$(BIN)/python:
	$(if $(shell $(PYTHON) -c 'import ensurepip' 2>&1),$(call apt,python3-venv))
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/test-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[ids,train,test]' 'torch==2.13.*'
	touch $@ .venv/installed
