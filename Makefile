PYTHON ?= python3
PYTHON_VERSION := $(shell cat .python-version)
BIN = .venv/bin
# Each worker loads its own models, so more than two would need too much memory.
PYTEST = $(BIN)/pytest -q --numprocesses 2
ENVIRONMENTS = .venv .venv-toolkits .venv-nemo
# uv finds or downloads the Python that .python-version names. If uv is not installed, pip fetches it.
UV := $(or $(shell command -v uv),.venv-uv/bin/uv)
COMPILE = $(UV) pip compile pyproject.toml --quiet --upgrade --universal --no-header --no-annotate \
	--python-version $(PYTHON_VERSION)

.PHONY: demo lint quick test test-toolkits test-nemo test-ray lock

demo: .venv/installed
	$(BIN)/screenasr demo

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

# The empty, offline hub cache makes a test that needs a model fail unless it has the marker.
quick: lint
	HF_HUB_OFFLINE=1 HF_HOME=.venv/no-models $(PYTEST) --dist worksteal -m "not models and not slow"

test: lint
	$(PYTEST) --dist loadfile

# The optional extras, against the real packages.
test-toolkits: .venv-toolkits/installed test-nemo test-ray
	.venv-toolkits/bin/pytest -q tests/toolkits --ignore tests/toolkits/test_nemo.py --ignore tests/toolkits/test_ray.py

test-nemo: .venv-nemo/installed
	.venv-nemo/bin/pytest -q tests/toolkits/test_nemo.py

# Ray's ports have no authentication, so it runs in a network namespace that has only loopback.
# Nothing can be downloaded there, so the models are downloaded first.
test-ray: .venv-toolkits/installed
	.venv-toolkits/bin/python tests/toolkits/download_models.py
	unshare --map-root-user --net sh -c 'ip link set lo up && .venv-toolkits/bin/pytest -q tests/toolkits/test_ray.py'

lock: | $(UV)
	$(COMPILE) --extra dev -o requirements/dev.txt
	$(COMPILE) --extra toolkits -o requirements/toolkits.txt
	$(COMPILE) --group nemo --overrides requirements/nemo-overrides.txt -o requirements/nemo.txt

# In this directory, pyenv's python3 follows .python-version and fails if that version is missing.
.venv-uv/bin/uv:
	cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-uv"
	.venv-uv/bin/pip install --quiet uv

# Creates a virtual environment, or replaces one that has another Python version.
$(ENVIRONMENTS:%=%/python-$(PYTHON_VERSION)): %/python-$(PYTHON_VERSION): | $(UV)
	@$(UV) python find --system $(PYTHON_VERSION) >/dev/null 2>&1 \
		|| $(UV) python install --no-bin $(PYTHON_VERSION) >/dev/null 2>&1 \
		|| { echo "Python $(PYTHON_VERSION) was not found and could not be downloaded: install it from python.org or with your package manager, put python$(PYTHON_VERSION) on PATH, and run make again." >&2; exit 1; }
	@$*/bin/python --version 2>&1 | grep -qF "Python $(PYTHON_VERSION)." \
		|| $(UV) venv --quiet --clear --python $(PYTHON_VERSION) $*
	@touch $@

.venv/installed: pyproject.toml requirements/dev.txt .venv/python-$(PYTHON_VERSION) | $(UV)
	$(UV) pip install --python .venv --constraints requirements/dev.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml requirements/dev.txt .venv/python-$(PYTHON_VERSION) | $(UV)
	$(UV) pip install --python .venv --constraints requirements/dev.txt -e ".[dev]"
	touch $@ .venv/installed

.venv-%/installed: pyproject.toml requirements/%.txt .venv-%/python-$(PYTHON_VERSION) | $(UV)
	$(UV) pip install --python $(@D) --no-deps --requirements requirements/$*.txt -e .
	touch $@
