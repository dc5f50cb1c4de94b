# The image of the server and the agents: `docker build .` See docs/guides/release.md.
ARG BASE=debian:stable-slim

# Compiling on the same base keeps the program within that base's C library.
FROM ${BASE} AS build
ARG RUST=1.94
ARG ENGINES="terraform tofu"
ARG OUTRIDER_COMMIT
WORKDIR /source
COPY . .

# Programs that were built outside and put in dist/ take the place of all that follows.
RUN [ -x dist/outrider ] || command -v cargo || { apt-get update \
      && apt-get install --yes --no-install-recommends build-essential ca-certificates curl git rustup unzip \
      && rustup set profile minimal && rustup default "$RUST"; }
RUN [ -x dist/outrider ] || scripts/dist dist $ENGINES

FROM ${BASE}

# A base that has all three needs no package manager.
RUN if ! { command -v git && command -v ssh && test -s /etc/ssl/certs/ca-certificates.crt; }; then \
      apt-get update \
      && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
      && rm -rf /var/lib/apt/lists/*; \
    fi

COPY --from=build /source/dist/ /usr/local/bin/

# The server runs as nobody. The agents' job starts as root, so that only run code is nobody.
USER 65534:65534

# Fails if outrider was built against a newer C library than the base has.
RUN ["/usr/local/bin/outrider", "--version"]

# Without arguments, and with TFC_ADDRESS set, it is the agent.
ENTRYPOINT ["/usr/local/bin/outrider"]
