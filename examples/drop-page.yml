# Save as .github/workflows/drop-page.yml, and replace the names in capitals.
# In the repository's settings, set the source of Pages to GitHub Actions.
name: Drop page

on:
  workflow_dispatch:
  push:
    branches: [main]

permissions:
  contents: read
  pages: write
  id-token: write

concurrency: pages

jobs:
  publish:
    runs-on: ubuntu-latest
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v6
        with:
          repository: OWNER/tensordoc
          ref: COMMIT
      - name: Build the site with the runner's Python and Node.js
        run: make site
      - uses: actions/upload-pages-artifact@v5
        with:
          path: build/site
      - id: deploy
        uses: actions/deploy-pages@v5
