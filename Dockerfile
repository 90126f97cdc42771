# One image with both programs. `make image` makes the same without a registry.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOWORK=off go build -o /out/ ./cmd/...

FROM scratch
COPY --from=build /out/ /usr/local/bin/
