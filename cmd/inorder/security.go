package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/inorder/inorder/kafka"
)

// securityFlags say how to prove ourselves to Kafka, and it to us.
type securityFlags struct {
	TLS      bool   `name:"kafka-tls" env:"KAFKA_TLS" help:"Connect with TLS. Any of the next three implies it."`
	CA       string `name:"kafka-tls-ca" env:"KAFKA_TLS_CA" placeholder:"FILE" help:"Trust these PEM certificates instead of the system's."`
	Cert     string `name:"kafka-tls-cert" env:"KAFKA_TLS_CERT" placeholder:"FILE" help:"Client certificate, for mutual TLS."`
	Key      string `name:"kafka-tls-key" env:"KAFKA_TLS_KEY" placeholder:"FILE" help:"Its private key."`
	SASL     string `name:"kafka-sasl" env:"KAFKA_SASL" placeholder:"MECHANISM" help:"PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM."`
	User     string `name:"kafka-user" env:"KAFKA_USER" placeholder:"NAME" help:"SASL user."`
	Password secret `name:"kafka-password" env:"KAFKA_PASSWORD" placeholder:"SECRET" help:"SASL password. Prefer the variable: others can see flags."`

	TokenFile  string `name:"kafka-token-file" env:"KAFKA_TOKEN_FILE" placeholder:"FILE" help:"OAUTHBEARER: read the token from this file, at each login."`
	TokenURL   string `name:"kafka-token-url" env:"KAFKA_TOKEN_URL" placeholder:"URL" help:"OAUTHBEARER: get tokens here, with the user and password as client credentials."`
	TokenScope string `name:"kafka-token-scope" env:"KAFKA_TOKEN_SCOPE" placeholder:"SCOPES" help:"The scopes to ask for there."`
}

// secret may start with a hyphen, which the parser would refuse with an error that quotes it.
type secret string

func (s *secret) Decode(ctx *kong.DecodeContext) error {
	token := ctx.Scan.Pop()
	if token.IsEOL() {
		return errors.New("expected a value")
	}
	*s = secret(fmt.Sprint(token.Value))
	return nil
}

func (f securityFlags) tls() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.CA != "" {
		pem, err := os.ReadFile(f.CA)
		if err != nil {
			return nil, fmt.Errorf("--kafka-tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--kafka-tls-ca: %s holds no PEM certificate", f.CA)
		}
	}
	if f.Cert+f.Key != "" {
		pair, err := tls.LoadX509KeyPair(f.Cert, f.Key)
		if err != nil {
			return nil, fmt.Errorf("--kafka-tls-cert and --kafka-tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if !f.TLS && f.CA+f.Cert == "" {
		config = nil
	}
	return config, nil
}

func (f securityFlags) sasl() (kafka.SASL, error) {
	// A secret that was read from a file often ends in a newline.
	login := kafka.SASL{Mechanism: f.SASL, User: strings.TrimSpace(f.User), Password: strings.TrimRight(string(f.Password), "\r\n")}
	mechanism, tokenURL := strings.ToUpper(strings.TrimSpace(f.SASL)), strings.TrimSpace(f.TokenURL)
	switch {
	case mechanism == "" && login.User+login.Password != "":
		return login, errors.New("--kafka-user and --kafka-password need --kafka-sasl")
	case (mechanism == "OAUTHBEARER") != (f.TokenFile+tokenURL != "") || f.TokenFile != "" && tokenURL != "":
		return login, errors.New("--kafka-sasl OAUTHBEARER goes with one of --kafka-token-file and --kafka-token-url")
	case f.TokenFile != "":
		login.Refresh = func(context.Context) (kafka.SASL, error) {
			token, err := os.ReadFile(f.TokenFile)
			return kafka.SASL{Token: strings.TrimSpace(string(token))}, err
		}
		if _, err := login.Refresh(context.Background()); err != nil {
			return login, fmt.Errorf("--kafka-token-file: %w", err)
		}
	case tokenURL != "":
		if login.User == "" || login.Password == "" {
			return login, errors.New("--kafka-token-url needs the client's id and secret, as --kafka-user and --kafka-password")
		}
		client := clientcredentials.Config{ClientID: login.User, ClientSecret: login.Password, TokenURL: tokenURL, Scopes: strings.Fields(f.TokenScope)}
		tokens := client.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: 10 * time.Second}))
		login.Refresh = func(context.Context) (kafka.SASL, error) {
			token, err := tokens.Token()
			if err != nil {
				return kafka.SASL{}, fmt.Errorf("--kafka-token-url: %w", err)
			}
			return kafka.SASL{Token: token.AccessToken}, nil
		}
	case strings.HasPrefix(mechanism, "AWS") && login.User+login.Password == "":
		variable := func(name string) string { return strings.TrimSpace(os.Getenv(name)) }
		login.User, login.Password, login.Token = variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"), variable("AWS_SESSION_TOKEN")
		if login.User == "" || login.Password == "" {
			return login, errors.New("--kafka-sasl AWS_MSK_IAM needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
		}
	case mechanism != "" && (login.User == "" || login.Password == ""):
		return login, errors.New("--kafka-sasl needs --kafka-user and --kafka-password")
	}
	return login, nil
}
