package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/IBM/sarama"
	"github.com/alecthomas/kong"
	"github.com/xdg-go/scram"
)

// securityFlags say how to prove ourselves to Kafka, and it to us.
type securityFlags struct {
	TLS      bool   `name:"kafka-tls" env:"KAFKA_TLS" help:"Connect with TLS. Any of the next three implies it."`
	CA       string `name:"kafka-tls-ca" env:"KAFKA_TLS_CA" placeholder:"FILE" help:"Trust these PEM certificates instead of the system's."`
	Cert     string `name:"kafka-tls-cert" env:"KAFKA_TLS_CERT" placeholder:"FILE" help:"Client certificate, for mutual TLS."`
	Key      string `name:"kafka-tls-key" env:"KAFKA_TLS_KEY" placeholder:"FILE" help:"Its private key."`
	SASL     string `name:"kafka-sasl" env:"KAFKA_SASL" placeholder:"MECHANISM" help:"PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."`
	User     string `name:"kafka-user" env:"KAFKA_USER" placeholder:"NAME" help:"SASL user."`
	Password secret `name:"kafka-password" env:"KAFKA_PASSWORD" placeholder:"SECRET" help:"SASL password. Prefer the variable: others can see flags."`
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

func (f securityFlags) applyTLS(c *sarama.Config) error {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.CA != "" {
		pem, err := os.ReadFile(f.CA)
		if err != nil {
			return fmt.Errorf("--kafka-tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("--kafka-tls-ca: %s holds no PEM certificate", f.CA)
		}
	}
	if f.Cert+f.Key != "" {
		pair, err := tls.LoadX509KeyPair(f.Cert, f.Key)
		if err != nil {
			return fmt.Errorf("--kafka-tls-cert and --kafka-tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if f.TLS || f.CA+f.Cert != "" {
		c.Net.TLS.Enable, c.Net.TLS.Config = true, config
	}
	return nil
}

func (f securityFlags) applySASL(c *sarama.Config) error {
	mechanism := strings.ReplaceAll(strings.ToUpper(strings.TrimSpace(f.SASL)), "_", "-")
	if mechanism+f.User+string(f.Password) == "" {
		return nil
	}
	sasl := &c.Net.SASL
	switch mechanism {
	case sarama.SASLTypePlaintext:
	case sarama.SASLTypeSCRAMSHA256:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA256} }
	case sarama.SASLTypeSCRAMSHA512:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA512} }
	default:
		return errors.New("--kafka-sasl must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	}
	// A secret that was read from a file often ends in a newline.
	sasl.User, sasl.Password = strings.TrimSpace(f.User), strings.TrimRight(string(f.Password), "\r\n")
	if sasl.User == "" || sasl.Password == "" {
		return errors.New("--kafka-sasl needs --kafka-user and --kafka-password")
	}
	sasl.Enable, sasl.Mechanism = true, sarama.SASLMechanism(mechanism)
	return nil
}

type scramClient struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

func (c *scramClient) Begin(user, password, authorizationID string) error {
	// Kafka does not apply SASLprep, whose errors would also quote the password.
	client, err := c.hash.NewClientUnprepped(user, password, authorizationID)
	if err != nil {
		return err
	}
	c.ClientConversation = client.NewConversation()
	return nil
}
