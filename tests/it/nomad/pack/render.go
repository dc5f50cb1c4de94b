// Renders a pack's templates as nomad-pack does, with only the functions that this pack uses.
//
// Usage: render PACK VALUES.json OUT
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"text/template"
)

type context struct {
	Variables map[string]any
	Metadata  map[string]any
}

// Stricter than nomad-pack, which renders an unknown name as nothing.
func lookup(values map[string]any, name string) (any, error) {
	if value, known := values[name]; known {
		return value, nil
	}
	return nil, fmt.Errorf("%q is not declared", name)
}

var functions = template.FuncMap{
	"var":       func(name string, pack context) (any, error) { return lookup(pack.Variables, name) },
	"meta":      func(name string, pack context) (any, error) { return lookup(pack.Metadata, name) },
	"quote":     func(value any) string { return fmt.Sprintf("%q", fmt.Sprint(value)) },
	"splitList": func(separator, text string) []string { return strings.Split(text, separator) },
	"list":      func(items ...any) []any { return items },
	"fail":      func(message string) (string, error) { return "", errors.New(message) },
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	pack, values, out := os.Args[1], os.Args[2], os.Args[3]
	var data context
	decoder := json.NewDecoder(must(os.Open(values)))
	decoder.UseNumber()
	check(decoder.Decode(&data))

	files := must(filepath.Glob(filepath.Join(pack, "templates", "*.tpl")))
	files = append(files, filepath.Join(pack, "outputs.tpl"))
	templates := must(template.New("").Delims("[[", "]]").Funcs(functions).ParseFiles(files...))
	for _, file := range files {
		if name := filepath.Base(file); !strings.HasPrefix(name, "_") {
			rendered := must(os.Create(filepath.Join(out, strings.TrimSuffix(name, ".tpl"))))
			check(templates.ExecuteTemplate(rendered, name, data))
			check(rendered.Close())
		}
	}
}
