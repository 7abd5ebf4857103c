# Save as .github/workflows/model-card.yml, and replace the names in capitals.
name: Model card

on:
  workflow_dispatch:
  schedule:
    - cron: "17 4 * * *"

permissions:
  contents: write

jobs:
  card:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - name: Update README.md and write the job summary
        # Pin a release: a newer one may change the section.
        uses: OWNER/tensordoc@COMMIT
        with:
          sources: hf://OWNER/MODEL
          readme: README.md
          link-base: https://huggingface.co/OWNER/MODEL/blob/main
          prompt-format: true
          hf-token: ${{ secrets.HF_TOKEN }}
      - name: Commit the card if it changed
        run: |
          git add README.md
          if ! git diff --cached --quiet; then
            git config user.name "github-actions[bot]"
            git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
            git commit --message "Update the model card"
            git push
          fi
