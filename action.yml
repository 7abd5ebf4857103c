name: tensordoc model card
description: Write or check the tensordoc section of a model card, and add it to the job summary.
branding:
  icon: file-text
  color: blue

inputs:
  sources:
    description: Files, folders, hf:// addresses or URLs, one on each line.
    default: .
  readme:
    description: The card to update. Leave it empty to write only the job summary.
    default: README.md
  check:
    description: With "true", write nothing and fail if the card is stale.
    default: "false"
  strict:
    description: With "true", fail on any warning.
    default: "false"
  summary:
    description: With "true", add the section to the job summary.
    default: "true"
  link-base:
    description: A URL to put before each file's link, for a card that is kept apart from the files.
    default: ""
  templates:
    description: A folder of templates that override tensordoc's.
    default: ""
  hf-token:
    description: A Hugging Face token, for private and gated repositories.
    default: ""

runs:
  using: composite
  steps:
    - name: Install tensordoc
      shell: bash
      run: |
        python=python3 scripts=bin
        if [ "$RUNNER_OS" = Windows ]; then python=python scripts=Scripts; fi
        "$python" -m venv "$RUNNER_TEMP/tensordoc"
        "$RUNNER_TEMP/tensordoc/$scripts/pip" install --quiet "${GITHUB_ACTION_PATH}[hub]"
    - name: Make the card
      shell: bash
      # Inputs go through the environment, so that none can become shell code.
      env:
        CARD_SOURCES: ${{ inputs.sources }}
        CARD_README: ${{ inputs.readme }}
        CARD_CHECK: ${{ inputs.check }}
        CARD_STRICT: ${{ inputs.strict }}
        CARD_SUMMARY: ${{ inputs.summary }}
        CARD_LINK_BASE: ${{ inputs.link-base }}
        CARD_TEMPLATES: ${{ inputs.templates }}
        CARD_TOKEN: ${{ inputs.hf-token }}
      run: |
        if [ -n "$CARD_TOKEN" ]; then export HF_TOKEN="$CARD_TOKEN"; fi
        sources=()
        while IFS= read -r line; do
          line=${line%$'\r'}
          if [ -n "$line" ]; then sources+=("$line"); fi
        done <<< "$CARD_SOURCES"

        scripts=bin
        if [ "$RUNNER_OS" = Windows ]; then scripts=Scripts; fi
        card=("$RUNNER_TEMP/tensordoc/$scripts/tensordoc" card)
        if [ -n "$CARD_LINK_BASE" ]; then card+=("--link-base=$CARD_LINK_BASE"); fi
        if [ -n "$CARD_TEMPLATES" ]; then card+=("--templates=$CARD_TEMPLATES"); fi
        if [ "$CARD_SUMMARY" = true ]; then "${card[@]}" -- "${sources[@]}" >> "$GITHUB_STEP_SUMMARY"; fi

        if [ -n "$CARD_README" ]; then card+=("--readme=$CARD_README"); fi
        if [ "$CARD_CHECK" = true ]; then card+=(--check); fi
        if [ "$CARD_STRICT" = true ]; then card+=(--strict); fi
        "${card[@]}" -- "${sources[@]}"
