PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# With an NVIDIA driver, TensorFlow also needs its CUDA libraries.
GPU := $(shell nvidia-smi -L >/dev/null 2>&1 && echo '[cuda]')
# What docs/browser.html loads from a public host, and its test from here.
WEB_PACKAGE := $(shell grep -o 'onnxruntime-web@[0-9.]*' docs/browser.html)
WEB_RUNTIME := $(subst @,-,$(WEB_PACKAGE))

.PHONY: demo test

demo: .venv/installed
	$(BIN)/ratio-gan train --data fashion-mini --run_dir runs/demo

test: .venv/installed-dev .venv/$(WEB_RUNTIME)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/pytest -n 2 --dist worksteal

.venv/$(WEB_RUNTIME): | .venv/installed-dev
	npm pack --silent --pack-destination .venv $(WEB_PACKAGE)
	mkdir $@
	tar xzf $@.tgz -C $@ --strip-components 2 $(addprefix package/dist/ort,.wasm.min.js -wasm-simd-threaded.mjs -wasm-simd-threaded.wasm)

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -e ".$(GPU)"
	touch $@

.venv/installed-dev: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -e ".[dev,jax,onnx,litert]"
	touch $@ .venv/installed
