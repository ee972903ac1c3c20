// Package portal serves the web pages. They hold no data: a script draws them from the API.
package portal

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed web
var files embed.FS

// policy allows only the portal's own files, and makes the browser refuse to turn any text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the pages below a path, such as /portal, and the API below its v1.
func Handler(path string, api http.Handler) http.Handler {
	pages, _ := fs.Sub(files, "web") // it is embedded above
	mux := http.NewServeMux()
	mux.Handle(path+"/", http.StripPrefix(path, http.FileServerFS(pages)))
	mux.Handle(path+"/v1/", http.StripPrefix(path, api))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}
