# The inorder command, and nothing else.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /inorder ./cmd/inorder

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /inorder /inorder
USER 65534:65534
ENTRYPOINT ["/inorder"]
CMD ["relay"]
