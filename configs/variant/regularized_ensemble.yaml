# Hydra cannot merge a list of entries over this one entry, so it is a group that a matrix can leave out.
regularized_ensemble:
  lam: ${lam}
  reading: ${reading}
  solver: ${solver}
