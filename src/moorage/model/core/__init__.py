"""What every kind is built from: identities, quantities, selectors, errors and warnings."""
