"""Tests of `splatad_ns.kernels`. They import nothing that a bare GPU host lacks, apart from gsplat."""
