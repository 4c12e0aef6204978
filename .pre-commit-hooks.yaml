- id: limner-alt
  name: Images have alt text
  entry: limner alt --check --root .
  # It runs the limner on your PATH. In an environment of its own it would install PyTorch.
  language: system
  files: |
    (?xi)\.(
      html|htm|xhtml|shtml|liquid|njk|jinja|jinja2|j2|hbs|mustache|twig|gohtml|md|markdown|mdown|mkd|mkdn
      |myst|mdx|qmd|rmd|rmarkdown|rst|rest|ipynb|adoc|asciidoc|aspx|astro|cshtml|dbk|dita|djot|docbook|eex
      |ejs|erb|haml|handlebars|heex|jade|jsp|jsx|lr|mdoc|mediawiki|org|php|pod|pug|razor|rdoc|slim|svelte
      |svx|tex|texi|textile|tsx|typ|vue|webc|wiki
    )$
