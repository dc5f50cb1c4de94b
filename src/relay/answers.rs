//! The two calls that the relay may answer itself. Every other is passed on as it is.

use std::path::PathBuf;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http2::SendRequest;
use hyper::{Request, Response};
use tokio::task::spawn_blocking;

use super::grpc::{self, Body, Buffered, ask, read};
use super::mentions::Mentions;
use super::notes::{self, Note};
use super::{Assignment, schema};
use crate::cache::sha256_of;
use crate::problem::Result;

/// The field number of the diagnostics in a validation's answer. The answer's other field has not
/// been used since Terraform 0.15.
const DIAGNOSTICS: usize = 2;

type Provider = SendRequest<Body>;

pub struct Answers {
    assignment: Assignment,
    provider: PathBuf,
    schema: Note,
}

impl Answers {
    pub fn new(assignment: Assignment, provider: PathBuf) -> Self {
        let schema = Note::about(&provider, "schema", &assignment.lasting_notes);
        Self { assignment, provider, schema }
    }

    pub async fn to(
        &self,
        call: Request<Incoming>,
        mut provider: Provider,
    ) -> Result<Response<Body>> {
        match call.uri().path() {
            "/tfplugin5.Provider/GetSchema" | "/tfplugin6.Provider/GetProviderSchema" => {
                self.schema(call, provider).await
            }
            // Skip validations only for a provider that declared its schema call optional. Any
            // other may depend on getting every call.
            "/tfplugin5.Provider/PrepareProviderConfig"
            | "/tfplugin6.Provider/ValidateProviderConfig"
                if self.schema.exists() =>
            {
                self.validation(call, provider).await
            }
            _ => Ok(provider.send_request(call.map(BodyExt::boxed)).await?.map(BodyExt::boxed)),
        }
    }

    /// Answers the schema call from a note, or asks the provider and narrows its answer. The engine
    /// takes longer to read a large schema than the provider takes to build it.
    async fn schema(&self, call: Request<Incoming>, provider: Provider) -> Result<Response<Body>> {
        let call = read(call).await?;
        if let Some(schema) = self.schema.read() {
            return Ok(grpc::success(&schema));
        }
        let (root, state) = (self.assignment.module_dir.clone(), self.assignment.state.clone());
        let mentions = spawn_blocking(move || {
            state.and_then(|state| Mentions::in_modules(&root).ok()?.with_state(&state).ok())
        });
        let answer = ask(provider, call).await?;
        let Some(whole) = answer.body().answer().filter(|whole| schema::may_be_remembered(whole))
        else {
            return Ok(answer.map(Buffered::into_body));
        };
        let narrowed = mentions.await?.and_then(|mentions| schema::narrowed(whole, &mentions));
        // The agent can check a plan only against omissions that it knows of.
        let notes = &self.assignment.passing_notes;
        let narrowed = narrowed.filter(|it| notes::list_omitted(notes, &it.omitted).is_ok());
        let schema = narrowed.as_ref().map_or(whole, |narrowed| &narrowed.schema);
        self.schema.write(schema);
        Ok(grpc::success(schema))
    }

    /// Answers a repeated validation from a note. A plan validates each provider's configuration
    /// twice, its apply once more, and a provider may check its whole schema each time.
    async fn validation(
        &self,
        call: Request<Incoming>,
        provider: Provider,
    ) -> Result<Response<Body>> {
        let call = read(call).await?;
        let subject = format!("valid-{}", sha256_of(&call.body().bytes[..])?);
        let Assignment { lasting_notes, passing_notes, module_dir, .. } = &self.assignment;
        let [lasting, passing] =
            [lasting_notes, passing_notes].map(|dir| Note::about(&self.provider, &subject, dir));
        if lasting.exists() || passing.exists() {
            return Ok(grpc::success(&[]));
        }
        // The note's name derives from the configuration, so it must not outlive an ephemeral value.
        let root = module_dir.clone();
        let may_last =
            spawn_blocking(move || Mentions::in_modules(&root).is_ok_and(|it| !it.has_ephemeral));
        let answer = ask(provider, call).await?;
        let fields = answer.body().answer().and_then(grpc::fields);
        if fields.is_some_and(|fields| fields.iter().all(|field| field.number != DIAGNOSTICS)) {
            if may_last.await? { lasting } else { passing }.write(&[]);
        }
        Ok(answer.map(Buffered::into_body))
    }
}
