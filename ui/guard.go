package ui

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
)

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// guard lets through only reads, and over loopback only those that name loopback or one of hosts.
func guard(hosts []string, next http.Handler) (http.Handler, error) {
	known := map[string]bool{"localhost": true}
	for _, host := range hosts {
		if strings.Contains(host, "/") {
			return nil, fmt.Errorf("ui: host %q is not a plain name, such as ops.example.com", host)
		} else if name := hostName(host); name != "" {
			known[name] = true
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")

		local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		switch host := hostName(r.Host); {
		case local != nil && local.IP.IsLoopback() && !known[host] && !net.ParseIP(host).IsLoopback():
			draw(w, http.StatusForbidden, "unknown-host.html", nil)
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			header.Set("Allow", "GET, HEAD")
			refuse(w, http.StatusMethodNotAllowed, "The page is read-only.")
		default:
			next.ServeHTTP(w, r)
		}
	}), nil
}

func hostName(hostPort string) string {
	return strings.ToLower((&url.URL{Host: strings.TrimSpace(hostPort)}).Hostname())
}
