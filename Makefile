PYTHON ?= python3
VENV ?= .venv
PIP_FLAGS ?=
BIN := $(VENV)/bin
# On a Jetson the environment sees the system's packages, so that pip keeps NVIDIA's torch.
VENV_FLAGS ?= $(if $(wildcard /etc/nv_tegra_release),--system-site-packages)

.PHONY: demo test lint install install-dev

demo: install
	$(BIN)/depthgate demo

test: install-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed
install-dev: $(VENV)/.installed-dev

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV_FLAGS) $(VENV)

$(VENV)/.installed: setup.cfg pyproject.toml | $(BIN)/pip
	$(BIN)/pip install 'pip>=23'
	$(BIN)/pip install $(PIP_FLAGS) --editable .
	touch $@

$(VENV)/.installed-dev: setup.cfg pyproject.toml | $(BIN)/pip
	$(BIN)/pip install 'pip>=23'
	$(BIN)/pip install $(PIP_FLAGS) --editable '.[dev,cfm,bank,label,modbus,sparkplug,opcua,ethernet-ip,s7]'
	touch $@ $(VENV)/.installed
