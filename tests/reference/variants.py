import pyarrow as pa

from pyreg.io.variants.read import variant_batches


def read_variants(source, record, **options):
    return pa.concat_tables(variant_batches(source, record, **options)).to_pandas()
