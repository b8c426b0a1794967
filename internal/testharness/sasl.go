package testharness

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// AnswerLogins has kfake take a one-step SASL mechanism that it does not know, and judge each login by its
// message. A client that does not log in is still served.
func (c *Cluster) AnswerLogins(mechanism string, accept func(login string) bool) {
	c.Fake.ControlKey(kmsg.SASLHandshake.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		c.Fake.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLHandshakeResponse)
		if response.SupportedMechanisms = []string{mechanism}; request.(*kmsg.SASLHandshakeRequest).Mechanism != mechanism {
			response.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		}
		return response, nil, true
	})
	c.Fake.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		c.Fake.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		if !accept(string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)) {
			response.ErrorCode = kerr.SaslAuthenticationFailed.Code
		} else if mechanism == "AWS_MSK_IAM" {
			response.SASLAuthBytes = []byte(`{"version":"2020_10_22"}`)
		}
		return response, nil, true
	})
}
