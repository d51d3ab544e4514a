//! What is published of format 1.

use std::{env, fs};

use sandproof_attestations::Statement;

#[test]
fn the_published_schema_is_that_of_the_code() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/schema/statement-1.schema.json");
    let schema = format!("{:#}\n", Statement::schema());
    if env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(path, &schema).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == schema, "run this test with UPDATE_SCHEMA=1");
}
