"""What association, QTL and fine-mapping programs call their columns."""

import re
from collections.abc import Mapping, Sequence

from pyreg.io.reference import regions
from pyreg.io.tables import Column, locate, name_key

Roles = dict[str, str]  # what a column holds -> its header

# Of several in one file, the earlier name wins.
NAMES = {
    "chrom": "chrom hm_chrom chr_id "
    + " ".join(regions.CHROM.aliases)
    + " snp_chr var_chr chr_name",
    "pos": "pos hm_pos base_pair_location chr_pos bp position genpos ps variant_pos "
    "snp_pos var_from basepair chr_position",
    "start": "start " + " ".join(regions.START.aliases),
    "end": "end " + " ".join(regions.END.aliases),
    "rsid": "rsid hm_rsid rsids snps snp name rs rs_number predictor",
    "id": "id hm_variant_id variant_id markername markerid snpid variant alternate_ids marker v "
    "var_id",
    "ref": "ref",
    "alt": "alt",
    "other_allele": "other hm_other_allele other_allele a2 nea non_effect_allele allele0 allele2 "
    "allele_a omitted ax",
    "effect_allele": "tested hm_effect_allele effect_allele a1 ea allele1 allele_b "
    "assessed_allele tested_allele",
    "p": "p p_value pval p_bolt_lmm p_bolt_lmm_inf p_linreg p_wald p_lrt p_score pval_nominal "
    "frequentist_add_pvalue pval_meta nom_pval wald_p score_p",
    "mlog10p": "mlog10p neg_log_10_p_value pvalue_mlog neg_log10_p log10_p lp mlogp log_p "
    "neglog10_pval_meta log10_pval log10_pvalue neg_log10_pval minus_log10_p minus_log10_pval",
    "lnp": "lnp",
    "z": "z z_score z_stat",
    "beta": "beta hm_beta effect_size effect b slope log_or approx_log_or alt_effsize",
    "odds_ratio": "odds_ratio or hazard_ratio",
    "se": "se standard_error stderr sebeta log_or_se slope_se b_se",
    "pip": "pip posterior_prob posterior_probability susie_pip variable_prob",
    "value": "value pp posterior score",
    "trait": "trait disease_trait phenotype mapped_trait",
    "molecular_trait": "molecular_trait_id phenotype_id gene_id phe_id",
    "locus": "locus region locus_id",
    "credible_set": "credible_set credible_set_id cs_id cs",
    "test": "test",
    "provisional": "provisional_ref",
    "hm_code": "hm_code",
    "ref_allele": "ref_allele",
    "risk": "risk strongest_snp_risk_allele",
}
# The Catalog's files keep the submitter's other columns, which may be of another genome build.
_CATALOG = {
    "chrom": "hm_chrom chr_id chromosome",
    "pos": "hm_pos base_pair_location chr_pos",
    "p": "p_value",
    "rsid": "hm_rsid rsid snps",
    "id": "hm_variant_id variant_id",
    "other_allele": "hm_other_allele other_allele",
    "effect_allele": "hm_effect_allele effect_allele",
    "beta": "hm_beta",
    "odds_ratio": "hm_odds_ratio",
}
_HARMONISED = dict.fromkeys(["ref", "alt", "ref_allele"])
_SECOND_IS_TESTED = {"other_allele": "allele1", "effect_allele": "allele2"}
_QTL_MARKS = ("snp_chr gene_chr", "gene t_stat fdr")
# A file with all the columns on the left prefers the names on the right, or lacks a role (None).
_PROGRAMS: list[tuple[str, Mapping[str, str | None]]] = [
    *((mark, _CATALOG) for mark in ("hm_pos", "base_pair_location", "chr_pos")),
    *((mark, _HARMONISED) for mark in ("hm_code", "hm_pos")),
    # SAIGE
    *((f"allele2 {mark}", _SECOND_IS_TESTED) for mark in ("markerid", "af_allele2", "ac_allele2")),
    # FinnGen's SuSiE
    ("v cs_specific_prob", _SECOND_IS_TESTED | {"pip": "prob cs_specific_prob"}),
    # FINEMAP passes on the alleles in the order of its input, so either may be the tested one.
    ("prob log10bf", {"pip": "prob", "effect_allele": None, "second_allele": "allele1"}),
    # GCTA-COJO
    ("refa b se", {"effect_allele": "refa"}),
    # GWAMA
    ("rs_number reference_allele", {"effect_allele": "reference_allele"}),
    # MTAG repeats the z-score of its input.
    ("mtag_pval", {"p": "mtag_pval", "beta": "mtag_beta", "se": "mtag_se"}),
    # LDAK
    ("predictor basepair", {"se": "sd approx_sd"}),
    # Hail
    ("locus alleles", {"id": "locus", "locus": None, "alleles": "alleles"}),
    # eQTLGen and Matrix eQTL. Elsewhere a column of genes holds the nearest one.
    *((marks, {"molecular_trait": "gene"}) for marks in _QTL_MARKS),
    # In REGENIE's HTP format, the effect is an odds ratio for some traits.
    ("effect lci_effect model", {"beta": None}),
]
_P_WORD = re.compile(r"(?i)(neg)?log10_?p(val)?|p_?val(ue)?|(?<![a-z])p(?![a-z])")
_LOGGED = re.compile(r"(?i)log\W*10|mlog|(?<![a-z])(neg|minus)?log[\W_]*p|^lp$")
_OF_ONE_TRAIT = re.compile(r"(?i)log10p\.(.+)|neglog10_pval_(?!heterogeneity)(.+)")


def column(role: str, first: str = "") -> Column:
    return Column(role, aliases=(*f"{first} {NAMES.get(role, '')}".split(), role))


def recognised(headers: Sequence[str]) -> Roles:
    keys = set(map(name_key, headers))
    firsts: dict[str, str | None] = dict.fromkeys(NAMES, "")
    for marks, names in _PROGRAMS:
        if keys >= set(map(name_key, marks.split())):
            firsts |= names
    columns = [column(role, first) for role, first in firsts.items() if first is not None]
    return {role: headers[at] for role, at in locate(columns, headers).items()}


def is_logged(header: str) -> bool:
    """Whether a column of p-values says by its name that they are logarithms to base 10."""
    return bool(_LOGGED.search(header))


def estimates_beside(p_header: str, headers: Sequence[str]) -> Roles:
    """The `beta` and `se` of the same test: BETA.Y2 for LOG10P.Y2, or x_beta_1 for x_pvalue."""
    if not _P_WORD.search(p_header):
        return {}
    own = {role: _P_WORD.sub(role, p_header, count=1) for role in ("beta", "se")}
    columns = [Column(role, aliases=(name, f"{name}_1")) for role, name in own.items()]
    found = {role: headers[at] for role, at in locate(columns, headers).items()}
    return {role: name for role, name in found.items() if name_key(name) != role}


def results_by_trait(headers: Sequence[str]) -> dict[str, Roles]:
    """The columns of a file that has some for each trait or population."""
    return {
        found[1] or found[2]: {"mlog10p": header} | estimates_beside(header, headers)
        for header in headers
        if (found := _OF_ONE_TRAIT.fullmatch(header))
    }
