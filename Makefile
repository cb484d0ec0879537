# Every target makes the virtual environment that it needs.
PYTHON ?= python3
PYTEST_FLAGS ?= -n 2 --dist worksteal
BIN := .venv/bin

.PHONY: demo test lowest lint format soak bench kafka spark dashboards constraints clean

demo: .venv-demo/installed  ## watch a model break, live
	.venv-demo/bin/monitor demo

test: .venv/installed  ## tests that need a missing service skip, with the reason
	$(BIN)/pytest $(PYTEST_FLAGS)

lowest: .venv/installed  ## run every command on the lowest versions that pyproject.toml allows
	rm -rf .cache/lowest && $(PYTHON) -m venv --without-pip .cache/lowest
	$(BIN)/python .ci/lowest.py > .cache/lowest/constraints.txt
	$(BIN)/pip --python .cache/lowest/bin/python install --quiet --disable-pip-version-check --no-compile \
		--constraint .cache/lowest/constraints.txt --editable '.[demo,postgres]' pytest
	.cache/lowest/bin/python -m pytest tests/commands/test_every_command.py

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

soak: .venv/installed kafka  ## kill the daemon 200 times at random moments
	$(BIN)/pytest tests/daemon/test_faults.py -k kill --kills 200

bench: .venv/installed kafka  ## measure speed beside the peers; about an hour, on an idle machine
	$(BIN)/python -m benchmarks.offline
	$(BIN)/python -m benchmarks.live
	$(BIN)/python -m benchmarks.features

kafka: .cache/kafka/fetched  ## fetch Apache Kafka for the service tests; needs Maven and Java 17

spark: .venv/installed  ## install pyspark (400 MB) for the tests of --spark; they need Java 17
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[spark]'

dashboards: .venv/installed  ## write grafana/dashboards from the metric declarations
	$(BIN)/python -m grafana.generate

constraints:  ## pin the newest versions of everything
	rm -rf .cache/pins && $(PYTHON) -m venv .cache/pins
	.cache/pins/bin/pip install --quiet --editable '.[dev,spark]'
	.cache/pins/bin/pip freeze --exclude-editable > constraints.txt

clean:
	rm -rf .venv .venv-demo .cache dist

.venv/installed: EXTRA := dev
.venv-demo/installed: EXTRA := demo
.venv/installed .venv-demo/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[$(EXTRA)]'
	touch $@

.cache/kafka/fetched: tests/services/pom.xml
	rm -rf $(@D)
	mvn --quiet --batch-mode --file $< -DoutputDirectory="$(CURDIR)/$(@D)" \
		org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies
	touch $@
