name: Test

# The suites in .ci/run need root on Debian. This covers the two other systems that users have.
on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    name: ${{ matrix.os }}, ${{ matrix.sandbox }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: macos-15, sandbox: Seatbelt}
          - {os: ubuntu-24.04, sandbox: Landlock, restrict_namespaces: "1"}
          - {os: ubuntu-24.04, sandbox: namespaces, restrict_namespaces: "0"}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      RUSTUP_TOOLCHAIN: "1.100"
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
      # Ubuntu's default is 1, with which AppArmor denies namespaces to unprivileged users.
      - name: Select the confinement level
        if: runner.os == 'Linux'
        env:
          RESTRICT_NAMESPACES: ${{ matrix.restrict_namespaces }}
        run: sudo sysctl --write "kernel.apparmor_restrict_unprivileged_userns=$RESTRICT_NAMESPACES"
      - name: Build
        id: build
        run: cargo build --locked --all-targets
      - name: Run the demo
        run: target/debug/shipctl demo
      - name: Run the tests
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: cargo test --locked --no-fail-fast
      # Only this job compiles the macOS code.
      - name: Lint
        if: ${{ !cancelled() && steps.build.outcome == 'success' && runner.os == 'macOS' }}
        run: cargo clippy --locked --all-targets -- -D warnings
