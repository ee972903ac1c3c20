FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /reprise ./cmd/reprise

# Bash is for the scripts that `reprise drill` runs.
FROM alpine:3.22
RUN apk add --no-cache bash && adduser -D -u 10001 reprise && install -d -o reprise -m 711 /var/lib/reprise /keys
COPY --from=build /reprise /usr/local/bin/
COPY --chown=reprise examples /home/reprise/
USER 10001
WORKDIR /home/reprise
ENTRYPOINT ["reprise"]
CMD ["serve"]
