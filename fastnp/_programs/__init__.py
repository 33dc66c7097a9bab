"""The quantile programme: assembly, screening and certificate. The only importer of HiGHS."""
