/* Keeps the code that every job runs together. The kernel maps a program in large pieces, so an
   agent's memory would otherwise count the server's code too. Order changes no behaviour.

   A function goes where the first pattern matches its mangled name. A digit after a crate's name
   shows that the function is about that crate, which may also just have been the first to need it. */
SECTIONS {
  /* Too large to have been merged with another. */
  .text.futures : {
    *(.text.*13drop_in_placeNC*6server[0-9]* .text.*13drop_in_placeNC*sqlx_*[0-9]*[0-9]*
      .text.*13drop_in_placeNC*5admin* .text.*13drop_in_placeNC*object_store[0-9]*)
  }
  /* The supervisor's own process. */
  .text.supervisor : {
    *(.text.*7sandbox10supervisor* .text.*7sandbox4view* .text.*seccompiler[0-9]* .text.*8landlock[0-9]*)
  }
  /* What only some jobs need. */
  .text.optional : {
    *(.text.*4expr[0-9]* .text.*8template[0-9]* .text.*3hcl4eval* .text.*3hcl9structure* .text.*jiff_core[0-9]*
      .text.*4jiff5error* .text.*7strtime* .text.*7walkdir[0-9]* .text.*9telemetry8exporter* .text.*4otlp[0-9]*
      .text.*opentelemetry_proto[0-9]* .text.*icu_normalizer[0-9]* .text.*8punycode* .text.*9providers7package*
      .text.*5cache9signature* .text.*11own_backend8settings* .text.*11own_backend5apply* .text.*connect_via_proxy*
      .text.*5proto2h2* .text.*clap_builder5error* .text.*rustc_demangle[0-9]* .text.*miniz_oxide[0-9]*)
  }
  /* What no job needs, and the patterns further down do not tell from shared code. */
  .text.others : {
    *(.text.*hyperlocal[0-9]* .text.*3cli6launch* .text.*3cli8dispatch* .text.*3cli5nomad* .text.*3cli9plan_args*
      .text.*3cli7storage* .text.*3cli7connect* .text.*3cli8endpoint* .text.*3cli3run[0-9]* .text.*8outrider5local*
      .text.*7archive6upload* .text.*4role*6Server* .text.*7asn1_rs[0-9]* .text.*der_parser[0-9]* .text.*6argon2[0-9]*
      .text.*6blake2[0-9]* .text.*5cx448[0-9]* .text.*crypto_bigint[0-9]* .text.*stringprep[0-9]* .text.*6ripemd[0-9]*
      .text.*13drop_in_place*3pgp[0-9]* .text.*13drop_in_place*6AnyRow*)
  }
} INSERT BEFORE .text;
SECTIONS {
  /* Identical functions are merged under one of their names, so these may be anyone's. */
  .text.shared : {
    *(.text.*7raw_vec* .text.*13drop_in_place* .text.*9drop_slow* .text.*4Drop4drop* .text.*short_backtrace*
      .text.*8try_from* .text.*9size_hint* .text.*6poison5mutex* .text.*7upgrade* .text.*Id*7Display3fmt*
      .text.*NamedGroup*4from* .text.*7oneshot*8complete* .text.*12should_flush*)
  }
} INSERT AFTER .text;
SECTIONS {
  .text.server : {
    *libsqlite3_sys*:*(.text .text.*)
    *(.text.*6server[0-9]* .text.*6server*6Server* .text.*sqlx_core[0-9]* .text.*sqlx_postgres[0-9]*
      .text.*sqlx_sqlite[0-9]* .text.*object_store[0-9]* .text.*quick_xml[0-9]* .text.*4axum[0-9]*
      .text.*x509_parser[0-9]* .text.*prometheus_client[0-9]* .text.*6chrono[0-9]* .text.*crc_fast[0-9]*
      .text.*jsonwebtoken[0-9]*)
  }
  .text.commands : {
    *(.text.*5admin* .text.*6submit* .text.*3cli5setup* .text.*8outrider8dispatch* .text.*8outrider5nomad*
      .text.*8outrider6client* .text.*8outrider5relay* .text.*comfy_table[0-9]* .text.*indicatif[0-9]*
      .text.*help_template* .text.*backtrace_rs* .text.*5gimli[0-9]* .text.*3zip4read*)
  }
  .text.cryptography : {
    *libaws_lc_sys*:*(.text .text.*)
    *(.text.*3pgp[0-9]* .text.*num_bigint_dig[0-9]* .text.*5ecdsa[0-9]* .text.*4k256[0-9]* .text.*4p384[0-9]*
      .text.*4p521[0-9]* .text.*primeorder[0-9]* .text.*curve25519_dalek[0-9]* .text.*sha1_checked[0-9]*
      .text.*_3rsa[0-9]* .text.*6sha512* .text.*5rcgen[0-9]* .text.*_2h2[0-9]* .text.*5proto2h2*
      .text.*6rustls4msgs* .text.*5tls1[23]* .text.*6client2hs* .text.*6client3ech* .text.*11verify_cert*)
  }
} INSERT BEFORE .text;
