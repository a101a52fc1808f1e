PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
PACKAGES := core stores statements activations analysis report studies cli
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/probestats-bench
PEERS := $(CACHE)/peers
STORES := $(CACHE)/stores
OLDEST := $(CACHE)/oldest

.PHONY: setup demo docs test test-oldest check audit bench scale data

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[extract,remote,dask,dev]"
	touch $@

demo: $(READY)
	$(BIN)/probestats demo -o demo

# Any warning, such as a broken link, fails the build.
docs: $(READY)
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs site

test: check
	$(BIN)/pytest -n 2

# Tests with the lowest version that pyproject.toml allows of each library that users get.
test-oldest:
	test -x "$(OLDEST)/bin/python" || $(PYTHON) -m venv "$(OLDEST)"
	sed '/^dev = /,$$d' pyproject.toml | grep -oE '"[^"]+>=[0-9.]+"' | \
		sed -E '/setuptools/d; s/"//g; s/\[.*\]//; s/>=/==/' > "$(OLDEST)/pins.txt"
	"$(OLDEST)/bin/python" -m pip install --quiet -c "$(OLDEST)/pins.txt" -e ".[extract,remote,dask,dev]"
	"$(OLDEST)/bin/pytest" -n 2 -W ignore::DeprecationWarning $(ARGS)

# mypy needs the folders under the name that they install as, so the checkout is linked there.
check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	links=$$(mktemp -d) && trap 'rm -r "$$links"' EXIT && ln -s "$(CURDIR)" "$$links/probestats" && \
	cd "$$links" && MYPYPATH="$$links" "$(CURDIR)/$(BIN)/mypy" --config-file "$(CURDIR)/pyproject.toml" \
		--cache-dir "$(CURDIR)/.mypy_cache" -m probestats $(PACKAGES:%=-p probestats.%)

audit: $(READY)
	$(BIN)/python benchmarks/audit.py --stores "$(STORES)" $(ARGS)

bench: $(READY) $(PEERS)/.installed
	$(BIN)/python benchmarks/run.py --peers "$(PEERS)" $(ARGS)

# The libraries that the benchmark compares with stay out of .venv, and borrow its torch.
$(PEERS)/.installed: benchmarks/peers.txt | $(READY)
	$(BIN)/python -m pip install --quiet --upgrade --target "$(PEERS)" -r $<
	$(BIN)/python -m pip install --quiet --upgrade --target "$(PEERS)" --no-deps lmprobe==0.10.3 nnsight==0.8.1
	touch "$@"

scale: $(READY)
	$(BIN)/python benchmarks/scale.py $(ARGS)

data: $(READY)
	$(BIN)/python -m probestats.statements.builtin.generate
