"""Pod specs, and what the scheduler and admission make of them."""
