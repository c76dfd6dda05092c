BUILD_PACKAGES := build-essential pkg-config libssl-dev zlib1g-dev python3
RUN_PACKAGES := postgresql redis-server
TEST_PACKAGES := pgbouncer prometheus chromium

.PHONY: demo test test-upgrade test-kafka test-containers test-scaling lint dist

demo:
	@scripts/need $(BUILD_PACKAGES) $(RUN_PACKAGES)
	cargo run --locked --release -- demo

test:
	@scripts/need $(BUILD_PACKAGES) $(RUN_PACKAGES) $(TEST_PACKAGES)
	@# The system tests mostly wait, and the harness itself limits how many stacks run at once.
	RUST_TEST_THREADS=$${RUST_TEST_THREADS:-4} cargo test --locked --workspace

test-upgrade:
	@scripts/need $(BUILD_PACKAGES) $(RUN_PACKAGES) patch
	next=$$(tests/next/build) && PICKET_NEXT=$$next cargo test --locked --workspace a_rolling_upgrade -- --ignored

test-kafka:
	@scripts/need $(BUILD_PACKAGES) $(RUN_PACKAGES) $(TEST_PACKAGES) jq maven openssl
	scripts/test-kafka

test-containers:
	@scripts/need $(BUILD_PACKAGES) jq
	tests/containers/run

test-scaling:
	@scripts/need $(BUILD_PACKAGES) jq
	tests/containers/scaling
	tests/containers/profiles

lint:
	@scripts/need $(BUILD_PACKAGES) jq shellcheck python3-venv
	scripts/lint

dist:
	@scripts/need $(BUILD_PACKAGES)
	scripts/dist
