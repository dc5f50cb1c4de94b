# An image of the programs in dist/: outrider, and any engine. See docs/guides/deploy.md.
ARG BASE=debian:stable-slim
FROM ${BASE}

# A base that has all three needs no package manager.
RUN if ! { command -v git && command -v ssh && test -s /etc/ssl/certs/ca-certificates.crt; }; then \
      apt-get update \
      && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
      && rm -rf /var/lib/apt/lists/*; \
    fi

COPY dist/ /usr/local/bin/

# The user nobody, as under Nomad's exec driver, so that one host volume suits both.
USER 65534:65534

# Fails if outrider was built against a newer C library than the base has.
RUN ["/usr/local/bin/outrider", "--version"]

# Without arguments, and with TFC_ADDRESS set, it is the agent.
ENTRYPOINT ["/usr/local/bin/outrider"]
