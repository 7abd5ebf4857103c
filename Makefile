PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FUZZ_SECONDS ?= 600
SNIPPETS := $(abspath $(VENV))/snippets
SITE_TOOLS := build/site-tools
IN_PARALLEL := --numprocesses auto --dist worksteal

.PHONY: demo test test-firefox test-fuzz test-live test-oldest test-snippets test-torch test-zoo lint examples fuzz bench
.PHONY: site test-site bench-site

demo: $(VENV)/.core
	@$(BIN)/tensordoc examples/pebble-Q4_0.gguf --markdown --detail folded

test: $(VENV)/.test
	$(BIN)/pytest $(IN_PARALLEL)

test-firefox: $(VENV)/.firefox $(VENV)/geckodriver
	PATH="$$PATH:$(abspath $(VENV))/geckodriver/bin" $(BIN)/pytest -m 'firefox and not site'

$(VENV)/geckodriver: | $(BIN)/python
	micromamba create --quiet --yes --prefix $(abspath $@) --channel conda-forge geckodriver

test-fuzz: $(VENV)/.test
	$(BIN)/pytest $(IN_PARALLEL) -m fuzz

test-live: $(VENV)/.test
	$(BIN)/pytest -m live

# The lowest versions that pyproject.toml allows, put ahead of the installed ones.
# A newer huggingface_hub registers a pytest plugin that the old one lacks.
test-oldest: $(VENV)/.test
	$(BIN)/pip install --quiet --upgrade --target $(VENV)/oldest huggingface_hub==0.36.0 urllib3==2.2.0
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=$(abspath $(VENV))/oldest $(BIN)/pytest tests/reading/sources

test-snippets: $(SNIPPETS)/.installed $(SNIPPETS)/llama.cpp $(SNIPPETS)/ollama $(SNIPPETS)/lavapipe
	PATH="$(SNIPPETS)/bin:$(SNIPPETS)/llama.cpp/bin:$(SNIPPETS)/ollama/bin:$$PATH" \
		LAVAPIPE_DRIVER="$$(ls $(SNIPPETS)/lavapipe/share/vulkan/icd.d/lvp_icd*.json)" \
		HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(SNIPPETS)/bin/pytest $(IN_PARALLEL) tests/snippets

test-torch: $(SNIPPETS)/.installed
	HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(SNIPPETS)/bin/pytest tests/with_torch

test-zoo: $(SNIPPETS)/.zoo
	HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= PYTHONPATH=$(SNIPPETS)/zoo \
		$(SNIPPETS)/bin/pytest tests/architectures

# timm only imports torchvision. It gets a folder of its own, since it breaks transformers beside a torch for the CPU.
$(SNIPPETS)/.zoo: $(SNIPPETS)/.installed
	$(SNIPPETS)/bin/pip install --quiet --no-compile --no-deps --upgrade --target $(SNIPPETS)/zoo 'timm~=1.0' torchvision==0.28.0
	@touch $@

$(SNIPPETS)/.installed: pyproject.toml
	$(PYTHON) -m venv $(SNIPPETS)
	$(SNIPPETS)/bin/pip install --quiet --no-compile --editable '.[snippets]'
	@touch $@

# The versions are those that tensordoc/knowledge/design_rules.py names. In one folder, Ollama would load llama.cpp's ggml.
$(SNIPPETS)/llama.cpp:
	micromamba create --quiet --yes --prefix $@ --channel conda-forge 'llama.cpp=9222=cpu*'

$(SNIPPETS)/ollama:
	micromamba create --quiet --yes --prefix $@ --channel conda-forge 'ollama=0.24.0=cpu*'

$(SNIPPETS)/lavapipe:
	micromamba create --quiet --yes --prefix $@ --channel conda-forge mesa-lavapipe

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict tensordoc
	$(BIN)/lint-imports --no-cache

site: $(VENV)/.core $(SITE_TOOLS)/node_modules
	$(BIN)/python site/build.py $(SITE_TOOLS)/node_modules build/site

test-site: site $(VENV)/.firefox $(VENV)/geckodriver
	PATH="$$PATH:$(abspath $(VENV))/geckodriver/bin" $(BIN)/pytest -m site

bench-site: site $(VENV)/.test
	PYTHONPATH=tests $(BIN)/python benchmarks/drop_page.py $(FILES)

$(SITE_TOOLS)/node_modules: site/package.json
	mkdir -p $(SITE_TOOLS) && cp $< $(SITE_TOOLS)
	npm install --silent --prefix $(SITE_TOOLS) --no-package-lock --ignore-scripts
	@touch $@

examples: $(VENV)/.test
	$(BIN)/python examples/make_examples.py

fuzz: test-fuzz $(VENV)/.fuzz
	PYTHONPATH=tests $(BIN)/python -m helpers.fuzz gguf $(FUZZ_SECONDS)
	PYTHONPATH=tests $(BIN)/python -m helpers.fuzz safetensors $(FUZZ_SECONDS)
	PYTHONPATH=tests $(BIN)/python -m helpers.fuzz pytorch $(FUZZ_SECONDS)
	PYTHONPATH=tests $(BIN)/python -m helpers.fuzz onnx $(FUZZ_SECONDS)

bench:
	$(PYTHON) benchmarks/run.py $(FILES)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

# One stamp for each extra, so that a target installs only what it needs.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
