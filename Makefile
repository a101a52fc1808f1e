PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
PACKAGES := core stores statements activations analysis report studies cli
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/probestats-bench
PEERS := $(CACHE)/peers
STORES := $(CACHE)/stores

.PHONY: setup demo test check audit bench scale data

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[extract,remote,dask,dev]"
	touch $@

demo: $(READY)
	$(BIN)/probestats demo -o demo

test: check
	$(BIN)/pytest -n 2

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
