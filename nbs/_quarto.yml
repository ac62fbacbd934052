project:
  type: website

format:
  html:
    theme: [cosmo, theme.scss]
    toc: true
    toc-depth: 2
    html-math-method: mathml
    highlight-style: github
    grid:
      body-width: 880px

filters: [readme.lua, imports.lua, shell.lua, comfort.lua]
format-links: false

website:
  favicon: site/icon.svg
  page-navigation: true
  search: true
  navbar:
    background: primary
    search: true
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - text: Start here
        href: index.ipynb
      - section: The decoder
        contents:
          - 00_numpy_decoder.ipynb
          - 01_learning.ipynb
          - 02_masks.ipynb
          - 03_attention.ipynb
          - 04_cross_attention.ipynb
          - 05_embeddings.ipynb
          - 06_block.ipynb
          - 07_gpt.ipynb
          - 08_kv_cache.ipynb
          - 09_gpt2_on_one_page.ipynb
          - 10_encoder_decoder.ipynb
          - 11_looking_inside.ipynb
      - section: Decoding
        contents:
          - 12_tokens.ipynb
          - 13_sampling.ipynb
          - 14_generation_loop.ipynb
          - 15_beam_search.ipynb
          - 16_scoring.ipynb
          - 17_evaluation.ipynb
          - 18_speculation.ipynb
          - 19_constrained_output.ipynb
          - 20_thinking.ipynb
      - section: The workbook
        contents:
          - workbook/index.ipynb
          - workbook/1_attention.ipynb
          - workbook/2_gpt.ipynb
          - workbook/3_decoding.ipynb
          - workbook/4_gpt2.ipynb
          - workbook/5_today.ipynb
          - workbook/6_training.ipynb
      - section: From GPT-2 to today
        contents:
          - 21_gpt2.ipynb
          - 22_rmsnorm_and_gates.ipynb
          - 23_rotary.ipynb
          - 24_smaller_caches.ipynb
          - 25_llama.ipynb
          - 26_long_contexts.ipynb
          - 27_latent_attention.ipynb
          - 28_experts.ipynb
          - 29_change_the_architecture.ipynb
          - 30_hybrid_layers.ipynb
      - section: Reading a source
        contents:
          - 31_t5.ipynb
          - 32_bart_and_marian.ipynb
          - 33_pictures.ipynb
      - section: Training
        contents:
          - 34_training_data.ipynb
          - 35_training_loop.ipynb
          - 36_backward_pass.ipynb
          - 37_from_scratch.ipynb
          - 38_scaling.ipynb
          - 39_fine_tuning.ipynb
          - 40_assistant.ipynb
          - 41_several_devices.ipynb
      - section: Speed
        contents:
          - 42_where_time_goes.ipynb
          - 43_attention_in_tiles.ipynb
          - 44_faster_products.ipynb
          - 45_quantisation.ipynb
          - 46_replaying_a_step.ipynb
          - 47_many_texts_at_once.ipynb
      - section: A model of your own
        contents:
          - 48_pretraining.ipynb
          - 49_conversation.ipynb
      - section: Guides
        contents:
          - guides/generate.ipynb
          - guides/translate.ipynb
          - guides/pictures.ipynb
          - guides/json.ipynb
          - guides/app.ipynb
          - guides/score.ipynb
          - guides/inside.ipynb
          - guides/own_model.ipynb
          - guides/train.ipynb
          - guides/finetune.ipynb
          - guides/fast.ipynb
          - guides/own_encoder.ipynb
          - guides/teach.ipynb
      - section: Reference
        contents:
          - reference/running.ipynb
          - reference/checkpoints.ipynb
          - section: API
            contents:
              - text: Every public name
                href: reference/api.ipynb
              - reference/api/text.ipynb
              - reference/api/options.ipynb
              - reference/api/tokens.ipynb
              - reference/api/parts.ipynb
              - reference/api/models.ipynb
              - reference/api/training.ipynb
              - reference/api/speed.ipynb
              - reference/api/inside.ipynb
              - reference/api/harness.ipynb
              - reference/api/workbook.ipynb
          - reference/commands.ipynb
          - reference/families.ipynb
          - reference/from_transformers.ipynb
          - reference/formats.ipynb
          - reference/glossary.ipynb
          - reference/notation.ipynb
          - reference/symptoms.ipynb
          - reference/benchmarks.ipynb
          - reference/architecture.ipynb
      - section: Library source
        contents:
          - section: model
            contents: "library/model/*.ipynb"
          - section: decoding
            contents: "library/decoding/*.ipynb"
          - section: pretrained
            contents: "library/pretrained/*.ipynb"
          - section: text
            contents: "library/text/*.ipynb"
          - section: files
            contents: "library/files/*.ipynb"
          - section: training
            contents: "library/training/*.ipynb"
          - section: speed
            contents: "library/speed/*.ipynb"
          - section: cli
            contents: "library/cli/*.ipynb"
          - section: harness
            contents: "library/harness/*.ipynb"
          - section: workbook
            contents: "library/workbook/*.ipynb"
          - section: top level
            contents: "library/*.ipynb"

metadata-files: [nbdev.yml]
