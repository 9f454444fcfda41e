# The image that children run in. From the repository root:
#
#   docker build -f deploy/Dockerfile -t REGISTRY/shipctl-child:VERSION .
#
# Derive your own image from it, and add the tools that your set-up and gates need.
FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM node:26-bookworm-slim
ARG AGENTS="@anthropic-ai/claude-code"
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git git-lfs \
    && rm -rf /var/lib/apt/lists/* \
    && npm install -g $AGENTS \
    && npm cache clean --force
COPY --from=build /source/target/release/shipctl /usr/local/bin/shipctl
# The image's `node` user, by number so that `runAsNonRoot` can be checked.
USER 1000:1000
