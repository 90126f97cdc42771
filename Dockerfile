# One image with both programs. `make image` and `make dist` make the same without a registry.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 GOWORK=off go build -ldflags "-s -w -X github.com/skerry-edge/skerry/internal/version.stamp=$VERSION" -o /out/usr/local/bin/ ./cmd/... \
 && install -d -m 1777 /out/tmp \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ca-certificates.crt

FROM scratch
COPY --from=build /out/ /
ENV PATH=/usr/local/bin
CMD ["skerry"]
