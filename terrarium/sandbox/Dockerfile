# The toolchain of the official Frontier-CS judge. Any base with apt and g++-11 will do.
ARG BASE=ubuntu:22.04
FROM ${BASE}
RUN if ! [ -x /usr/bin/g++-11 ] || ! [ -x /usr/bin/python3 ]; then \
        apt-get update \
        && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends g++-11 python3 \
        && rm -rf /var/lib/apt/lists/*; \
    fi
COPY g++ /opt/terrarium/g++
