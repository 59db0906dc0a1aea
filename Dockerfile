# The controller's image, for `kubefedctl init --image`.
FROM rust:1.95-alpine AS build
RUN apk add --no-cache ca-certificates musl-dev
WORKDIR /build
COPY . .
RUN cargo build --profile published --locked

# Built against musl, the binary is static. The CAs are for members and schedulers with public certificates.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /build/target/published/kubefedctl /usr/local/bin/
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["kubefedctl"]
CMD ["controller"]
