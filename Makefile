# Every target sets up what it needs in .venv.
PYTHON ?= python3
PROMPT ?= The cat sat on the
BIN := $(CURDIR)/.venv/bin
# Most of what is installed is never imported, and compiling it all takes a minute.
PIP := "$(BIN)/python" -m pip install --quiet --no-compile --constraint constraints.txt
SETTINGS := settings.ini setup.py pyproject.toml constraints.txt
export PATH := $(BIN):$(PATH)
export PROMPT
# Container images often set this, and then each of the tests' processes compiles afresh.
unexport PYTHONDONTWRITEBYTECODE

# Notebooks run side by side, so each gets one thread.
RUN_NOTEBOOKS := OMP_NUM_THREADS=1 "$(BIN)/python" tools/run_notebooks.py
WITH_QUARTO := tools/with-conda quarto quarto

.PHONY: run test test-rest test-all faults lint lab export outputs bench docs readme \
	check-site check-install check-colab

run: .venv/.run  ## Stream text from GPT-2
	@printf '%s' "$$PROMPT" | "$(BIN)/decoder-nb" generate --echo --max-new-tokens 60 \
		--temperature 0.8 --top-k 40

test: lint  ## After an edit: "lint", then the quick notebooks, which download nothing
	$(RUN_NOTEBOOKS) --tier quick

test-rest: .venv/.dev  ## The notebooks that "test" leaves out: see tools/tiers.toml
	$(RUN_NOTEBOOKS) --tier rest

test-all: lint  ## Every notebook with its slow cells, then the site and the installs
	$(RUN_NOTEBOOKS) --slow
	$(MAKE) -j2 check-colab check-site check-install

faults: .venv/.dev  ## Plant faults in the core, one at a time; report any that the tests miss
	OMP_NUM_THREADS=1 "$(BIN)/python" tools/plant_faults.py

lint: .venv/.dev  ## The package is in step with the notebooks; ruff; mypy
	"$(BIN)/python" tools/check_package.py
	"$(BIN)/python" tools/check_imports.py
	"$(BIN)/python" tools/lessons.py --check
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"

lab: .venv/.dev .venv/.lab  ## Open the notebooks
	"$(BIN)/jupyter" lab nbs

export: .venv/.dev  ## Write the package from the notebooks
	"$(BIN)/nbdev-export"
	cp nbs/reference/api/entries.toml decoder_nb
	"$(BIN)/python" tools/write_blanks.py
	"$(BIN)/python" tools/lessons.py

outputs: export  ## Refresh stored outputs: all, or those of NBS="nbs/02_masks.ipynb ..."
	"$(BIN)/python" tools/run_notebooks.py --save $(NBS)

bench: .venv/.dev .venv/.bench  ## Measure against the peers, for the benchmarks page; Linux only
	"$(BIN)/python" benchmarks/peers.py
	"$(BIN)/python" tools/run_notebooks.py --save nbs/reference/benchmarks.ipynb

docs: .venv/.dev  ## Build the site in _docs
	$(WITH_QUARTO) "$(BIN)/nbdev-docs" --skip-folder-re '^[_.]|^checks$$'
	"$(BIN)/python" tools/finish_site.py _docs

readme: .venv/.dev  ## Write README.md from nbs/index.ipynb
	$(WITH_QUARTO) "$(BIN)/nbdev-readme"

check-site: docs  ## Open every page in headless Chromium; SHOTS=folder keeps screenshots
	"$(BIN)/python" tools/check_site.py $(SHOTS)
	"$(BIN)/python" tools/check_search.py
	"$(BIN)/python" tools/check_download.py

check-install: docs  ## Let a lesson install the site's wheel in a new environment, and use it
	tools/check-install wheel

check-colab: .venv/.dev  ## The same from a git URL, beside Colab's versions, which must stay
	tools/check-install colab $(COLAB_PYTHON)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.run: $(SETTINGS) | .venv/pyvenv.cfg
	@echo "Installing decoder_nb into .venv. The first time takes a few minutes." >&2
	$(PIP) --editable .
	@touch $@

.venv/.dev .venv/.lab .venv/.bench: .venv/.%: $(SETTINGS) | .venv/pyvenv.cfg
	$(PIP) --editable ".[$*]"
	@touch $@ .venv/.run
