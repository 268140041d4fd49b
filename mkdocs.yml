site_name: Moorage
site_description: A fleet scheduler for Kubernetes
use_directory_urls: false  # So that the built site also opens from a folder.

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.top]

extra:
  generator: false

markdown_extensions:
- tables
- toc: {permalink: true}
- pymdownx.highlight
- pymdownx.superfences

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
- Home: index.md
- tutorial.md
- Concepts:
  - concepts/overview.md
  - concepts/decisions.md
  - concepts/capacity.md
  - concepts/followers.md
  - concepts/releases.md
  - concepts/rollouts.md
  - concepts/deletion.md
  - concepts/glossary.md
- Guides:
  - guides/install.md
  - guides/real-clusters.md
  - guides/preview.md
  - guides/apply.md
  - guides/render.md
  - guides/gitops.md
  - guides/controller.md
  - guides/pull.md
  - guides/daily-work.md
  - guides/console.md
  - guides/bundles.md
  - guides/share-a-hub.md
  - guides/quotas.md
  - guides/rollouts.md
  - guides/move-workloads.md
  - guides/overrides.md
  - guides/custom-resources.md
  - guides/drills.md
  - guides/reserve-capacity.md
  - guides/shards.md
  - guides/pools.md
  - guides/kcp.md
  - guides/write-a-plugin.md
  - guides/sandbox.md
  - guides/switch.md
- troubleshooting.md
- Reference:
  - reference/commands.md
  - reference/fields.md
  - reference/warnings.md
  - reference/plans.md
  - reference/inputs.md
  - reference/targets.md
  - reference/node-groups.md
  - reference/policies.md
  - reference/plugins.md
  - reference/reservations.md
  - reference/controller.md
  - reference/stored-data.md
  - reference/python.md
  - reference/limits.md
- About:
  - compatibility.md
  - peers.md
  - performance.md
  - architecture.md
