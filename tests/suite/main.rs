//! Every integration test, in one binary so that a change is linked once.

mod batches;
mod binary;
mod command;
mod common;
mod downloads;
mod eval;
mod evidence;
mod grammar;
mod jobs;
mod learn;
mod library;
mod limits;
mod long_documents;
mod mock_hub;
mod pdf;
mod pdf_writer;
mod remote;
mod remote_dialects;
mod repair;
mod replies;
mod schemas;
mod server;
mod stored;
mod tiny_model;
mod typed;
